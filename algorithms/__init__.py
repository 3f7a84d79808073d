"""The Processing provider, and one algorithm in each other module. The provider finds them by itself."""
