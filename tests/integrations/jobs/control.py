"""Stable-Baselines3 on CartPole: DQN, whose draws are NumPy's, and a short run of PPO."""

import torch
from reporting import report
from stable_baselines3 import DQN, PPO

model, losses = DQN("MlpPolicy", "CartPole-v1", learning_starts=32, seed=0), []
for _ in range(4):
    model.learn(40, reset_num_timesteps=False)
    losses.append(float(model.logger.name_to_value["train/loss"]))
model.save("policy")
model = DQN.load("policy")
PPO("MlpPolicy", "CartPole-v1", n_steps=16, batch_size=16, n_epochs=1).learn(16)
report(model.device, losses, model.q_net(torch.eye(4, device=model.device)))
