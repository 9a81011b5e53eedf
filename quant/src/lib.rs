//! Calibration and quantization plans for tosaic.
