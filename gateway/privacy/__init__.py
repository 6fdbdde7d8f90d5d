"""The egress gateway and its log, PII redaction, sensitivity classification and contacts."""
