"""A Llama-family model for `chat.py`: its arithmetic, its files and its text."""
