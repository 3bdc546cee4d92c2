apiVersion: v2
name: scheduler
description: A CI task scheduler for teams that have more commits times tests than machines
type: application
version: 1.0.0
kubeVersion: ">=1.27.0-0"
