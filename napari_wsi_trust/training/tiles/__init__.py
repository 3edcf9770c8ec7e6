"""Examples from tiles and regions, whose term holds for every part of them."""
