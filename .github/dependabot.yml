version: 2
updates:
  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: monthly
    cooldown:
      default-days: 7
  - package-ecosystem: pip
    directories: [/requirements, /src/accel_actions/locks]
    schedule:
      interval: monthly
    cooldown:
      default-days: 7
    groups:
      locks:
        patterns: ["*"]
