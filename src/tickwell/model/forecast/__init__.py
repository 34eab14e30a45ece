"""The runs to come: how many, when they peak, and what a team's cap will make of them."""
