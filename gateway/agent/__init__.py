"""Routes each request, and generates its reply with the command, chat or tool responder."""
