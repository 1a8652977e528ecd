"""The optimisers. `contract.py` says what one consists of, and `registry.py` names them."""
