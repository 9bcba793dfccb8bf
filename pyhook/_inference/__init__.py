"""Works out which guards a call needs: from its bytecode (`scan`), or by watching it (`record`)."""
