"""An ordinary Hydra application: ``python train.py --multirun lr=0.1,0.5 width=1,2``."""

import logging

import hydra


@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config):
    x = 5.0
    for _ in range(10 * config.width):
        x -= config.lr * 2 * x
    logging.info(f"loss: {x * x}")
    return x * x


if __name__ == "__main__":
    main()
