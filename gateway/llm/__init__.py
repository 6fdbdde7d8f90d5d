"""Language models: the Ollama client, chat types, the embedding model and the text classifier."""
