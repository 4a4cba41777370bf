"""The search through a list of models.

``base`` is what ``correlated`` and ``orthogonal`` columns share. Each arranges its models as a ``tree`` and lays out
the arithmetic as a ``plan``, once. Then ``scan`` runs that on every data set, long models in ``stretches``, and
``winners`` gives the results of a draw.
"""
