from setuptools import find_packages, setup

# prompts/ stands at the top of the checkout, and is installed inside the package.
setup(
    packages=[*find_packages(include=["react_agent*"]), "react_agent.prompts"],
    package_dir={"react_agent": "react_agent", "react_agent.prompts": "prompts"},
)
