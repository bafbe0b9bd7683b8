import pytest
from scipy import stats
from support.imports import AZURE, WANDB, imported


@pytest.mark.parametrize(
    ("source", "x", "law", "step"),
    [
        (
            AZURE,
            "{type: loguniform, min_value: -6, max_value: -1}",
            stats.loguniform(0.00247875, 0.367879),
            0,
        ),
        (
            AZURE,
            "{type: qloguniform, min_value: 1, max_value: 5, q: 4}",
            stats.loguniform(2.71828, 148.413),
            4,
        ),
        (AZURE, "{type: quniform, min_value: 2, max_value: 9, q: 2}", stats.uniform(2, 7), 2),
        (AZURE, "{type: qnormal, mu: 10, sigma: 3, q: 1}", stats.norm(10, 3), 1),
        (AZURE, "{type: lognormal, mu: 0, sigma: 2}", stats.lognorm(2), 0),
        (AZURE, "{type: randint, upper: 5}", stats.uniform(-0.5, 5), 1),
        (WANDB, "{min: 1, max: 4}", stats.uniform(0.5, 4), 1),
        (
            WANDB,
            "{distribution: log_uniform_values, min: 1e-4, max: 1}",
            stats.loguniform(1e-4, 1),
            0,
        ),
        (
            WANDB,
            "{distribution: inv_log_uniform, min: 1, max: 2}",
            stats.loguniform(0.135335, 0.367879),
            0,
        ),
        (
            WANDB,
            "{distribution: q_log_normal, mu: 2, q: 0.5}",
            stats.lognorm(1, scale=7.38906),
            0.5,
        ),
        (WANDB, "{distribution: normal}", stats.norm(), 0),
        (WANDB, "{distribution: beta, a: 2, b: 5}", stats.beta(2, 5), 0),
        (WANDB, "{values: [0, 1], probabilities: [0.8, 0.2]}", stats.bernoulli(0.2), 1),
    ],
)
def test_values_follow_the_sources_distribution(project, source, x, law, step):
    values = sorted(trial.data["x"] for trial in imported(project, source.format(x=x))[0].trials)
    below = {value: rank / len(values) for rank, value in enumerate(values, 1)}
    assert max(abs(share - law.cdf(value + step / 2)) for value, share in below.items()) < 0.07
    assert not step or all(value % step == 0 and isinstance(value, type(step)) for value in values)
