"""What a script says: its tree, its scopes and the values of its expressions."""
