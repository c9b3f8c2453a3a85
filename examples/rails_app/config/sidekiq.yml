concurrency: 5
queues:
  - payments
  - mail
