"""Storage, retrieval and deletion of conversations, facts, notes and documents."""
