"""Runs a script on abstract values, and so builds typed SSA. All reads of live objects end here."""
