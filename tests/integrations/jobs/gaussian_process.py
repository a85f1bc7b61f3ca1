"""GPyTorch's exact regression tutorial."""

import gpytorch
import torch
from reporting import DEVICE, report, train

torch.manual_seed(0)
x = torch.linspace(0, 1, 40)
x, y = x.to(DEVICE), (torch.sin(6 * x) + 0.2 * torch.randn(40)).to(DEVICE)


class Regression(gpytorch.models.ExactGP):
    def __init__(self):
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        self.mean = gpytorch.means.ConstantMean()
        self.covariance = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.covariance(x))


model = Regression().to(DEVICE)
likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
losses = train(model, lambda: -likelihood(model(x), y), lr=0.1)
with torch.no_grad():
    prediction = model.likelihood(model.eval()(torch.linspace(0, 1, 7, device=DEVICE)))
    report(x.device, losses, torch.stack(prediction.confidence_region()))
