"""Routing support tickets by their embeddings."""

import csv


def column(path: str, name: str) -> list[str]:
    with open(path, newline="") as file:
        return [row[name] for row in csv.DictReader(file)]
