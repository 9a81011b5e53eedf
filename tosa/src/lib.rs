//! TOSA 1.0 graphs: flatbuffer reader and writer, validator and executor.
