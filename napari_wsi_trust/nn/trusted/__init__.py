"""Trusted multi-scale classification: attention rollout, NMS-PS, Dirichlet evidence and its fusion."""
