"""Five generative models of 8x8 digits, in plain torch.

A sample is judged by its distance to the nearest real digit that was held out, and by the reverse.
"""

import torch
from common import descend, new_figure, report, save, steps
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional

torch.manual_seed(0)
digits = torch.tensor(load_digits().data, dtype=torch.float32)[torch.randperm(1797)] / 16
train, held_out = digits[:1400], digits[1400:]
COUNT, LATENT, NOISE_LEVELS = len(held_out), 8, 100


def network(n_in, n_out, width=256):
    return nn.Sequential(nn.Linear(n_in, width), nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, n_out))


def batches(count):
    return (train[torch.randint(len(train), (256,))] for _ in range(steps(count)))


def fit(loss_of, count, *modules):
    optimizer = torch.optim.Adam(nn.ModuleList(modules).parameters(), 2e-3)
    for x in batches(count):
        descend(optimizer, loss_of(x))


def autoencoder():
    """It has no prior, so its codes are drawn from a Gaussian that is fitted to them."""
    encode, decode = network(64, LATENT), network(LATENT, 64)
    fit(lambda x: functional.binary_cross_entropy_with_logits(decode(encode(x)), x), 1000, encode, decode)
    codes = encode(train)
    return decode(torch.distributions.MultivariateNormal(codes.mean(0), codes.T.cov()).sample((COUNT,))).sigmoid()


def vae():
    encode, decode = network(64, 2 * LATENT), network(LATENT, 64)

    def negative_elbo(x):
        mean, log_variance = encode(x).chunk(2, 1)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
        return ((decode(code).sigmoid() - x).square().sum() / (2 * 0.15**2) + divergence) / len(x)

    fit(negative_elbo, 1500, encode, decode)
    return decode(torch.randn(COUNT, LATENT)).sigmoid()


def gan():
    forger, critic = nn.Sequential(network(2 * LATENT, 64), nn.Sigmoid()), network(64, 1)
    forging, judging = (torch.optim.Adam(each.parameters(), 1e-3, (0.5, 0.99)) for each in (forger, critic))
    for x in batches(2000):
        fakes = forger(torch.randn(len(x), 2 * LATENT))
        real_scores, fake_scores = (critic(each + 0.1 * torch.randn_like(x)) for each in (x, fakes.detach()))
        descend(judging, (functional.softplus(-real_scores) + functional.softplus(fake_scores)).mean())
        descend(forging, functional.softplus(-critic(fakes + 0.1 * torch.randn_like(x))).mean())
    return forger(torch.randn(COUNT, 2 * LATENT))


def diffusion():
    """The network names the clean digit, and sampling takes the deterministic steps of DDIM."""
    net, angles = network(65, 64), torch.linspace(0, torch.pi / 2, NOISE_LEVELS + 1)

    def cleaned(noisy, angle):
        return net(torch.cat([noisy, angle.expand(len(noisy), 1)], 1))

    def loss(x):
        x, angle = 2 * x - 1, torch.rand(len(x), 1) * torch.pi / 2
        return functional.mse_loss(cleaned(angle.cos() * x + angle.sin() * torch.randn_like(x), angle), x)

    fit(loss, 3000, net)
    x = torch.randn(COUNT, 64)
    for level in range(NOISE_LEVELS, 0, -1):
        clean, now, then = cleaned(x, angles[level]).detach().clamp(-1, 1), angles[level], angles[level - 1]
        x = then.cos() * clean + then.sin() * (x - now.cos() * clean) / now.sin()
    return (x + 1) / 2


def coupling_flow():
    """Each layer scales and shifts half of the pixels by a function of the others."""
    nets, masks = (
        [network(64, 128, 64) for _ in range(6)],
        (torch.rand(3, 1, 64) < 0.5) ^ torch.tensor([[False], [True]]),
    )
    layers = list(zip(nets, masks.flatten(0, 1).float(), strict=True))

    def moves(net, mask, x):
        log_scale, shift = net(x * mask).chunk(2, 1)
        return log_scale.tanh() * (1 - mask), shift * (1 - mask)

    def negative_log_likelihood(x):
        x, log_volume = x + 0.05 * torch.randn_like(x), 0
        for layer in layers:
            log_scale, shift = moves(*layer, x)
            x, log_volume = (x + shift) * log_scale.exp(), log_volume + log_scale.sum()
        return (x.square().sum() / 2 - log_volume) / len(x)

    fit(negative_log_likelihood, 600, *nets)
    x = torch.randn(COUNT, 64)
    for layer in reversed(layers):
        log_scale, shift = moves(*layer, x)
        x = x / log_scale.exp() - shift
    return x


def real_digits():
    return train[:COUNT]


figure, axes = new_figure(6, 1, figsize=(9, 5.5))
for ax, model in zip(axes, [real_digits, autoencoder, vae, gan, diffusion, coupling_flow], strict=True):
    samples, name = model().detach().clamp(0, 1), model.__name__.replace("_", " ")
    distances = torch.cdist(samples, held_out)
    report(f"{name}: distance", (distances.amin(0).mean() + distances.amin(1).mean()) / 2)
    ax.imshow(torch.cat(list(samples[:16].view(-1, 8, 8)), 1), cmap="binary")
    ax.set(title=name, xticks=[], yticks=[])
save(figure, "generative")
