"""Texts, images and the cells of tables to views."""
