//! Small files that ask for huge tensors.

use std::process::Command;

use graph::Tensor;

use crate::support::Project;

#[test]
fn a_model_that_is_too_large_to_calibrate_is_refused_within_little_memory() {
    for name in ["padded", "expanded", "filled"] {
        let project = Project::empty();
        project.copy_in(&format!("fixtures/models/hugely_{name}.pt2"), "model.pt2");
        project.save_arrays("data.npz", &[("x", &Tensor::floats(&[1, 1], vec![1.0]))]);
        for line in ["check model.pt2", "lower model.pt2 -o out.tosa -q int8 -c data.npz"] {
            let mut capped = Command::new("sh");
            capped.args(["-c", &format!("ulimit -v 4000000; exec \"$0\" {line} -t TOSA-1.0+INT")]);
            let said =
                project.refusal(1, capped.arg(env!("CARGO_BIN_EXE_tosaic")).current_dir(project.path("")));
            assert!(said.contains("limit: "), "{name}, {line}: {said}");
        }
    }
}
