"""The Python API with PyTorch's own objects. It needs torch, so only the release workflow runs it."""

import unittest

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

import tosaic


class TorchObjects(unittest.TestCase):
    def test_an_exported_program_with_a_data_loader(self):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 3, padding=1), torch.nn.Tanh()).eval()
        images = torch.randn(20, 3, 8, 8)
        # The targets have the images' shape, so only their place tells them apart.
        loader = DataLoader(TensorDataset(images, torch.zeros_like(images)), batch_size=8)
        exported = torch.export.export(model, (images[:1],))

        program = tosaic.lower(exported, target="TOSA-1.0+INT", calibration=loader)
        [outputs] = tosaic.run(program, images)
        np.testing.assert_allclose(outputs, model(images).detach(), atol=0.1)
        self.assertGreater(tosaic.compare(exported, program, loader)["outputs"][0]["sqnr_db"], 30)
        with self.assertRaisesRegex(tosaic.Error, "several arrays"):
            tosaic.lower(exported, target="TOSA-1.0+INT", calibration=images.split(10))


if __name__ == "__main__":
    unittest.main()
