"""The study of Tibshirani and Rosset: how much too low is the minimum of SURE?"""
