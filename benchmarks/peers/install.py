"""Build the peers' virtual environments. Curator's pins conflict with the others'."""

import subprocess
import venv

from benchmarks.peers import ENVIRONMENTS, python_of

REQUIREMENTS = {
    "ray": [
        "ray[data]==2.61.0",
        "openai[aiohttp]==3.77.0",
        "uvloop==0.24.0",
        "pyarrow==27.0.0",
        "judgy==0.1.0",
    ],
    "ppi": ["ppi-python==0.2.3"],
    "curator": ["bespokelabs-curator==0.1.31"],
}


def main() -> None:
    for name, requirements in REQUIREMENTS.items():
        if not (ENVIRONMENTS / name).exists():
            venv.create(ENVIRONMENTS / name, with_pip=True, symlinks=True)
        subprocess.run([python_of(name), "-m", "pip", "install", "-q", *requirements], check=True)


if __name__ == "__main__":
    main()
