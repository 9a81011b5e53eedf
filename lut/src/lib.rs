//! Fixed-point lookup tables for TOSA, with their measured error.
