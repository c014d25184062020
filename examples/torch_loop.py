"""A PyTorch loop with no DataLoader: python torch_loop.py CATALOG DATASET STEPS

One convolution learns the change from each state to the next.
For several processes, give each stream its `rank` and `world_size`, and the same seed.
"""

import sys

import torch

from wx_training import Stream, open_dataset

catalog, name, steps = sys.argv[1:]
ds = open_dataset(catalog, name, run="torch-loop")
device = "cuda" if torch.cuda.is_available() else "cpu"
area = torch.from_numpy(ds.area_weights).to(device)
torch.manual_seed(0)
model = torch.nn.Conv2d(len(ds.channels), len(ds.channels), 3, padding=1).to(device)
optimizer = torch.optim.Adam(model.parameters(), 0.01)

with Stream(ds, "train", batch_size=16, seed=0, backend="numpy") as stream:
    for step in range(1, int(steps) + 1):
        batch = next(stream)
        now = torch.from_numpy(batch.inputs[:, 0]).to(device)
        later = torch.from_numpy(batch.targets[:, 0]).to(device)
        forecast = now + model(now)
        loss = (area * (forecast - later) ** 2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.6f}")
    # Keep `stream.state_dict()` beside the model's own, to resume at the next batch.
