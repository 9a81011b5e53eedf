//! End-to-end tests. They are one binary, since each more would cost a link.

#![allow(unreachable_pub, reason = "nothing links to a test binary")]

mod audio;
mod compare;
mod cuts;
mod cycles;
mod deploy;
mod digits;
mod extensions;
mod formats;
mod lut;
mod operators;
mod ports;
mod python;
mod quantization;
mod random_models;
mod readme;
mod recipes;
mod simulator;
#[cfg(target_os = "linux")]
mod sizes;
mod support;
mod tosa_files;
mod wide;
mod writing;
