"""ResNet-50 features of crops of a photograph."""

import torch
from transformers import AutoModel

from bench.datasets import china

model = AutoModel.from_pretrained("microsoft/resnet-50").eval()
photograph = torch.from_numpy(china()).float().view(427, 640, 3).permute(2, 0, 1)
crops = [
    (photograph[:, row : row + 224, col : col + 224] - 0.45) / 0.225
    for row in range(0, 200, 13)
    for col in range(0, 400, 25)
]
with torch.inference_mode():
    features = torch.cat([model(batch).pooler_output for batch in torch.stack(crops).split(16)])
print(*features.flatten()[::997].tolist())
