"""How a spec runs on an architecture. Candidates are listed, and a table or an estimate chooses."""
