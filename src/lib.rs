//! Compiles PyTorch models to Arm TOSA 1.0.
