"""Q-learning and PPO on CartPole, whose best return is 500, and DDPG on Pendulum. This is plain torch."""

import copy

import gymnasium
import torch
from common import descend, report, steps
from torch import nn
from torch.distributions import Categorical
from torch.nn import functional

DISCOUNT = 0.98
torch.manual_seed(0)


def network(n_in, n_out, width=128):
    return nn.Sequential(nn.Linear(n_in, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, n_out))


def play(task, policy, seed=0):
    """Endless steps of (state, action, reward, next state, whether the task goes on, whether the episode does)."""
    world = gymnasium.make(task)
    state = torch.tensor(world.reset(seed=seed)[0])
    while True:
        with torch.no_grad():
            action = policy(state)
        after, reward, has_failed, is_cut, _ = world.step(action.numpy())
        flags = torch.tensor([reward, not has_failed, not (has_failed or is_cut)], dtype=torch.float32)
        yield state, action, flags[0], torch.tensor(after), flags[1], flags[2]
        state = torch.tensor(world.reset()[0] if has_failed or is_cut else after)


def judge(name, task, policy):
    total, episodes = 0, 0
    for _, _, reward, _, _, goes_on in play(task, policy, seed=1):
        total, episodes = total + reward, episodes + 1 - goes_on
        if episodes == steps(10, 1):
            return report(f"{name}: mean return", total / episodes)
    return None


def replays(task, policy, count):
    """After each step, a batch from all the steps so far."""
    memory = None
    for number, step in zip(range(count), play(task, policy), strict=False):
        memory = memory or [part.new_empty(count, *part.shape) for part in step]
        for column, part in zip(memory, step, strict=True):
            column[number] = part
        if number >= count // 20:
            chosen = torch.randint(number + 1, (128,))
            yield [column[chosen] for column in memory[:5]]


@torch.no_grad()
def follow(slow, fast):
    for own, other in zip(slow.parameters(), fast.parameters(), strict=True):
        own.lerp_(other, 0.02)


def q_learning():
    values = network(4, 2)
    slow, optimizer = copy.deepcopy(values), torch.optim.Adam(values.parameters(), 5e-4)

    def explore(state):
        return torch.randint(2, ()) if torch.rand(()) < 0.2 else values(state).argmax()

    for states, actions, rewards, afters, goes_on in replays("CartPole-v1", explore, steps(8000, 20)):
        targets = rewards + DISCOUNT * goes_on * slow(afters).detach().amax(1)
        descend(optimizer, functional.mse_loss(values(states).gather(1, actions[:, None])[:, 0], targets))
        follow(slow, values)
    judge("Q-learning", "CartPole-v1", lambda state: values(state).argmax())


def ppo():
    actor, critic = both = nn.ModuleList([network(4, 2, 64), network(4, 1, 64)])
    optimizer = torch.optim.Adam(both.parameters(), 1e-3)
    stream = play("CartPole-v1", lambda state: actor(state).softmax(0).multinomial(1)[0])
    for _ in range(steps(25, 1)):
        rollout = [next(stream) for _ in range(1024)]
        states, actions, rewards, afters, goes_on, continues = map(torch.stack, zip(*rollout, strict=True))
        with torch.no_grad():
            before, worth = Categorical(logits=actor(states)).log_prob(actions), critic(states)[:, 0]
            advantages = rewards + DISCOUNT * goes_on * critic(afters)[:, 0] - worth
        for step in reversed(range(len(rollout) - 1)):
            advantages[step] += DISCOUNT * 0.95 * continues[step] * advantages[step + 1]
        returns, advantages = worth + advantages, (advantages - advantages.mean()) / advantages.std()
        for batch in torch.randint(len(rollout), (40, 256)):
            ratios = (Categorical(logits=actor(states[batch])).log_prob(actions[batch]) - before[batch]).exp()
            gains = torch.minimum(ratios * advantages[batch], ratios.clamp(0.8, 1.2) * advantages[batch])
            descend(optimizer, functional.mse_loss(critic(states[batch])[:, 0], returns[batch]) - gains.mean())
    judge("PPO", "CartPole-v1", lambda state: actor(state).argmax())


def ddpg():
    actor, critic = both = nn.ModuleList([network(3, 1), network(4, 1)])
    slow, (acting, judging) = copy.deepcopy(both), (torch.optim.Adam(each.parameters(), 1e-3) for each in both)

    def torque(net, states):
        return 2 * net(states).tanh()

    def worth(net, states, actions):
        return net(torch.cat([states, actions], 1))[:, 0]

    def explore(state):
        return (torque(actor, state) + 0.3 * torch.randn(1)).clamp(-2, 2)

    for states, actions, rewards, afters, _ in replays("Pendulum-v1", explore, steps(6000, 20)):
        targets = rewards + DISCOUNT * worth(slow[1], afters, torque(slow[0], afters)).detach()
        descend(judging, functional.mse_loss(worth(critic, states, actions), targets))
        descend(acting, -worth(critic, states, torque(actor, states)).mean())
        follow(slow, both)
    judge("DDPG", "Pendulum-v1", lambda state: torque(actor, state))


q_learning()
ppo()
ddpg()
