"""`toolq demo`: a support bot's tools, a sample shop for them to work on, and a scripted reply."""
