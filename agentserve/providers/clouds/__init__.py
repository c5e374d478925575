"""What AWS, Azure and Google Cloud need beyond a key: a region, and credentials of their own."""
