Fit=load=None
