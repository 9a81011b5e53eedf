//! Recipes against exact values.
