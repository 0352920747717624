echo "Rolled back to $1 for $2." | tee -a rollbacks.log
