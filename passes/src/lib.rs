//! Graph rewrites and lowering to TOSA for tosaic.
