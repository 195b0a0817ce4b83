"""Boosted trees and simpler classifiers, their cross-validation, and saved selections."""
