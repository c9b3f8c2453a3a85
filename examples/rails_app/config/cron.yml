daily_digest:
  cron: "0 7 * * * Europe/Berlin"
  class: ReceiptJob
  args: [digest]

settle_payments:
  cron: "*/10 * * * * *"
  class: ChargeJob
  args: [settlement]
