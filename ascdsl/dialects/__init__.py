"""The three levels of IR (tensor, tile, vec), and the flow dialect that frames them all."""
