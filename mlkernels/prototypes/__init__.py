"""Self-organising maps, learning vector quantisation, and the reject option."""
