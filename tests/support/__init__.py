"""What every test builds on: MPIs, programs, jobs, and the product as a user runs it."""
