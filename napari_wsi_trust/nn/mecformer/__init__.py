"""MECFormer: the router and its experts, the Nyström encoder and the term decoder."""
