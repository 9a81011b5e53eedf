"""The Python API, without PyTorch. `cargo test` runs this file."""

import gc
import json
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

import tosaic

DIGITS = Path(__file__).parents[2] / "examples/digits"
MODEL = DIGITS / "model.pt2"
with np.load(DIGITS / "test.npz") as test:
    IMAGES, LABELS, LOGITS = (test[key][:24] for key in ("image", "label", "logits"))


def batches():
    """As a DataLoader gives them: images with labels, and a last batch that is short."""
    return ([IMAGES[first : first + 10], LABELS[first : first + 10]] for first in range(0, len(IMAGES), 10))


class Api(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.program = tosaic.lower(MODEL, target="ethos-u55-128", calibration=batches())

    def test_a_float_model_gives_pytorchs_results(self):
        [logits] = tosaic.run(tosaic.lower(MODEL, target="TOSA-1.0+FP"), IMAGES)
        np.testing.assert_allclose(logits, LOGITS, atol=1e-4)
        self.assertNotIn("torch", sys.modules)

    def test_calibration_implies_int8(self):
        self.assertEqual(self.program.interface["inputs"][0]["dtype"], "int8")
        [logits] = tosaic.run(self.program, batches())
        np.testing.assert_array_equal(logits.argmax(1), LOGITS.argmax(1))

    def test_every_form_of_the_same_data_gives_the_same_model(self):
        for data in (IMAGES, (IMAGES,), {"image": IMAGES, "label": LABELS}, list(IMAGES)):
            program = tosaic.lower(MODEL, target="ethos-u55-128", calibration=data)
            self.assertEqual(Path(program).read_bytes(), Path(self.program).read_bytes())

    def test_compare_agrees_with_numpy(self):
        [logits] = tosaic.run(self.program, IMAGES)
        sqnr = 10 * np.log10(np.sum(LOGITS**2) / np.sum((logits - LOGITS) ** 2))
        comparison = tosaic.compare(MODEL, self.program, IMAGES)
        self.assertAlmostEqual(comparison["outputs"][0]["sqnr_db"], sqnr, places=2)
        self.assertEqual(set(comparison), set(tosaic.Comparison.__annotations__))
        self.assertEqual(set(comparison["outputs"][0]), set(tosaic.OutputReport.__annotations__))
        self.assertEqual(set(comparison["layers"][0]), set(tosaic.LayerReport.__annotations__))

    def test_save_writes_the_model_and_its_interface(self):
        with tempfile.TemporaryDirectory() as folder:
            self.program.save(f"{folder}/digits.tosa")
            self.assertEqual(Path(folder, "digits.tosa").read_bytes(), Path(self.program).read_bytes())
            self.assertEqual(json.loads(Path(folder, "digits.io.json").read_text()), self.program.interface)

    def test_the_file_that_ships_is_run_compared_and_inspected(self):
        vela = Path(sys.executable).with_name("vela")
        for name, no_verify in (("digits.tflite", False), ("digits.pte", True)):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, name)
                estimate = self.program.save(path, vela=vela, no_verify=no_verify)
                self.assertEqual(estimate["flash"], path.stat().st_size)
                np.testing.assert_array_equal(tosaic.run(path, IMAGES), tosaic.run(self.program, IMAGES))
                with self.assertWarnsRegex(UserWarning, "only the outputs are compared"):
                    outputs = tosaic.compare(MODEL, path, batches())["outputs"]
                self.assertEqual(outputs, tosaic.compare(MODEL, self.program, batches())["outputs"])
                self.assertEqual(tosaic.inspect(path)["target"], "ethos-u55-128")

    def test_save_tells_if_the_data_has_changed_since(self):
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/data.npy", IMAGES)
            program = tosaic.lower(MODEL, target="TOSA-1.0+INT", calibration=f"{folder}/data.npy")
            program.save(f"{folder}/digits.tosa")
            np.save(f"{folder}/data.npy", IMAGES / 2)
            with self.assertRaisesRegex(tosaic.Error, "has changed"):
                program.save(f"{folder}/digits.tosa")
            self.assertEqual(Path(folder, "digits.tosa").read_bytes(), Path(program).read_bytes())
            self.assertEqual(len(list(Path(folder).iterdir())), 3)

    def test_an_error_has_a_kind_and_a_layer(self):
        self.assertEqual(tosaic.check(MODEL, target="ethos-u55-128"), [])
        with self.assertRaises(tosaic.Error) as refused:
            tosaic.check(DIGITS.parents[1] / "fixtures/models/awkward.pt2")
        self.assertEqual(refused.exception.kind, "unsupported")
        self.assertIn(f"layer `{refused.exception.layer}`", str(refused.exception).splitlines()[0])
        self.assertIn("call model.eval() before exporting", refused.exception.help)
        self.assertEqual(set(refused.exception.diagnostics[0]), set(tosaic.Diagnostic.__annotations__))
        vela = Path(sys.executable).with_name("vela")
        for kind, options in (("over_budget", {"vela": vela, "max_flash": 1}), ("tool", {"vela": MODEL})):
            with self.assertRaises(tosaic.Error) as refused:
                self.program.save("never.tflite", **options)
            self.assertEqual((refused.exception.kind, refused.exception.layer), (kind, None))
        with self.assertRaises(tosaic.Error) as refused:
            tosaic.run(self.program, IMAGES[:, :, :3])
        self.assertEqual(refused.exception.kind, "bad_input")

    def test_a_flag_takes_an_array(self):
        with self.assertWarnsRegex(UserWarning, r"byte / 255 - \[0.25\]"):
            tosaic.lower(MODEL, target="vgf", input_type="uint8", mean=np.array([0.25]))

    def test_temporary_files_go_with_the_program(self):
        path = Path(tosaic.lower(MODEL, target="TOSA-1.0+FP"))
        gc.collect()
        self.assertFalse(path.parent.exists())

    def test_a_refusal_says_what_to_do(self):
        with self.assertRaisesRegex(tosaic.Error, "--calibration"):
            tosaic.lower(MODEL, target="ethos-u55-128")
        with self.assertRaisesRegex(TypeError, "torch.export.export"):
            tosaic.lower(object(), target="vgf")
