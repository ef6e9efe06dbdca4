apiVersion: v2
name: toolq
description: Workers for an LLM's tool calls, with their Redis, HTTP gateway and Flower.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
