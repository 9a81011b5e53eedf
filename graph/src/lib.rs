//! What a PyTorch model computes: tosaic's importer, core IR and float interpreter.
