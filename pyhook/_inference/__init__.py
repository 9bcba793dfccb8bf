"""Works out which guards a call needs: from its bytecode (`scan`), or from a run (`record`)."""
