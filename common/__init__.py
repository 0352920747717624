"""What every other folder uses: errors, text, files and the HTTP client. It knows no ledger."""
