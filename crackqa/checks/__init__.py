"""One file for each check. `plan` lists the gates that the settings call for; `run` judges them."""
